self-hosted-runner:
  labels: [amd-gpu, intel-gpu]
