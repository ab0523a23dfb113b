"""From the columns or arrays that a format finds to one stream of channels."""
