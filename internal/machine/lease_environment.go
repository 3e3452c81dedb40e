package machine

// Environment returns the variables that the machine sets for every command.
func (l *Lease) Environment() map[string]string {
	l.m.mu.Lock()
	row := l.m.row
	l.m.mu.Unlock()
	return environmentOf(row)
}
