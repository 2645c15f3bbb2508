"""Writers of maps and sampling sites: GIS files, raster previews and the field report."""
