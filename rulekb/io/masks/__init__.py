"""Reading the labels of images: masks, shape files, legends and class directories."""
