"""The discriminant, the perceptron and nearest neighbours."""
