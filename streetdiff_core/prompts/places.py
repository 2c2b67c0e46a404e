"""Which text suits a view."""

STEEP_PITCH = 60.0
