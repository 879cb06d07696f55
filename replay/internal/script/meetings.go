package script

// Member is one operation's part in a meeting.
type Member struct {
	Index int // of the call that makes it
	Op    *Op // that call, or one of the runs that it starts
	Side  Side
}

// Meetings returns the members of each meeting of the operations: a collective call, or a message.
func Meetings(ops []*Op) [][]Member {
	type turn struct {
		Channel
		number int
	}
	var meetings [][]Member
	turns, found := map[Meeting]int{}, map[turn]int{}
	for index, call := range ops {
		parts := call.Runs
		if parts == nil {
			parts = ops[index : index+1]
		}
		for _, op := range parts {
			for _, meeting := range op.Meetings {
				key := turn{Channel: meeting.Channel}
				if meeting.Side == Peeks {
					key.number = turns[Meeting{meeting.Channel, Receives}]
				} else if meeting.Side != Together {
					key.number = turns[meeting]
					turns[meeting]++
				}
				at, known := found[key]
				if !known {
					at, found[key], meetings = len(meetings), len(meetings), append(meetings, nil)
				}
				meetings[at] = append(meetings[at], Member{index, op, meeting.Side})
			}
		}
	}
	return meetings
}
