"""From files to models and answers."""
