package account

import "strconv"

// Names are those of the users or the groups, by id.
type Names map[uint32]string

// Of returns the name of an id, or else its number.
func (n Names) Of(id uint32) string {
	if name, ok := n[id]; ok {
		return name
	}
	return strconv.FormatUint(uint64(id), 10)
}

// Names returns the names that the guest has now.
func (d *Database) Names() (users, groups Names) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return namesIn(d.passwd.load()), namesIn(d.group.load())
}

func namesIn(rows [][]string) Names {
	names := Names{}
	for _, row := range rows {
		if id, ok := idOf(row); ok && names[id] == "" {
			names[id] = row[0]
		}
	}
	if names[0] == "" {
		names[0] = "root"
	}
	return names
}
