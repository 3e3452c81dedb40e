package machine

// Use returns an attached lease on the calling machine. It wakes nothing, so a
// guest cannot undo a pause: the request freezes along with its caller.
func (c *Caller) Use() *Lease {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	l := c.m.leaseLocked()
	l.link, l.attached = c.link, true
	c.m.attached++
	return l
}
