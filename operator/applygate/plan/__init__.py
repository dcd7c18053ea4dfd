"""What should exist. The operator, `render` and `diff` all build their plans here, through `builder`."""
