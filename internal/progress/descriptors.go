package progress

// SetDescriptors replaces those that Start gave. The caller holds the lock, and calls Expedite if its source is armed.
func (e *Engine) SetDescriptors(descriptors []int) { e.watchSet.replace(descriptors) }
