package proc

// Descendants lists the live processes of a command, its own among them.
func (p *Process) Descendants() []int { return p.members() }
