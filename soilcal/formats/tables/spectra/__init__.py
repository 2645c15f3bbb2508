"""Tables of spectra, with one module per layout."""
