"""Using a finished bundle or a recipe: `open`, `FrontEnd`, and stored rows turned back into sound."""
