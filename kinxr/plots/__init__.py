"""Pictures of results. They need matplotlib, from the ``plot`` extra."""
