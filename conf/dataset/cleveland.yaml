# UCI Heart Disease, Cleveland Clinic: 303 rows, shipped with the package.
name: cleveland
