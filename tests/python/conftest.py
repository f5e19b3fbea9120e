"""A process has one context, on the devices of YOKE_DEVICES. Tests of other options start a child."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)
