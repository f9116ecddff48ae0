"""From phantoms of known properties to the gain of an instrument, and its errors."""
