"""The data model: the two custom resources, conditions, object identity and the inventory format. No I/O."""
