"""The results of quality control and classification, as sentences, a page and a folder."""
