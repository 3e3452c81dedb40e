package session

// Processes lists the live processes of a command. An unknown one has none.
func (t *Table) Processes(id string) []int {
	s, err := t.find(id)
	if err != nil || s.process == nil {
		return nil
	}
	return s.process.Descendants()
}
