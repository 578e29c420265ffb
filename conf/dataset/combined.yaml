# UCI Heart Disease, all four hospitals: 920 rows, shipped with the package.
name: combined
