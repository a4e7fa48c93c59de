package coll

func Commutes[T any](op Op[T]) bool { return commutes(op) }
