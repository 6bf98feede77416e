"""Tables: ``detect`` works out a layout, and ``read`` follows it."""
