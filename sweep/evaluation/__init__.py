"""What a finished run concludes."""
