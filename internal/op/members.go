package op

// Members returns the job's ranks of the group that the member is in.
func (c *Comm) Members() []int64 { return c.Groups[c.Side].Ranks }

// RemoteMembers returns the job's ranks of the remote group, which is empty except in an intercommunicator.
func (c *Comm) RemoteMembers() []int64 { return c.Groups[1-c.Side].Ranks }

// Self returns the member's own rank in the job.
func (c *Comm) Self() int64 { return c.Members()[c.Rank] }

// IsForeign reports whether the communicator has a member outside the job.
func (c *Comm) IsForeign() bool { return c.Groups[0].Foreign || c.Groups[1].Foreign }
