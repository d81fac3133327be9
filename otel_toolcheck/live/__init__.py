"""ToolCheckProcessor, which judges runs inside the service."""
