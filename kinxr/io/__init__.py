"""Files in and out, one module per format. Nothing here knows of the analyses."""
