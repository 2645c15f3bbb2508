"""Types that all layers share: spectra, datasets, results, errors and the stored format."""
