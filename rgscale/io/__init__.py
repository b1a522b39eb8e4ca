"""Users' files: images, tables and catalogues."""
