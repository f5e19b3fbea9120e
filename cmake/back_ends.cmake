# Links the target `libyoke` to what the back ends need.
