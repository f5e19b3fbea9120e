# How CTest runs the test programs.
