"""Pictures of models, drawn by matplotlib."""
