"""The parts of ToolCheckProcessor."""
