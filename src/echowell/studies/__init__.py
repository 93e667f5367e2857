"""The experiments of the papers that echowell implements."""
