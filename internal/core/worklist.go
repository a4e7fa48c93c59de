package core

// WorkThrough calls work for each item of a list, and keeps those for which it returns true, in order. work may append
// to the list, and those items get their turn too.
func WorkThrough[T any](list *[]T, work func(T) (keep bool)) {
	kept := 0
	for i := 0; i < len(*list); i++ { //nolint:intrange // the list may grow
		if item := (*list)[i]; work(item) {
			(*list)[kept] = item
			kept++
		}
	}
	clear((*list)[kept:])
	*list = (*list)[:kept]
}
