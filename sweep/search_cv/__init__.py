"""`ZoomSearchCV`: the tuner behind scikit-learn's search interface, with joblib as its backend."""
