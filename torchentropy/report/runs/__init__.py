"""What each kind of TensorBoard run holds beside its page."""
