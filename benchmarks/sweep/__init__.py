"""Times every public call, through each interface and at three sizes, beside the plain way to do the same."""
