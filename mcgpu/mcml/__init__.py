"""The files of MCML 1.2.2 (Wang, Jacques and Zheng, 1995): ``.mci`` in, ``.mco`` out."""
