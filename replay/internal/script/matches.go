package script

// Participant is one operation's part in a match.
type Participant struct {
	Index int // of the call that makes it
	Op    *Op // that call, or one of the runs that it starts
	Side  Side
}

// Matches returns the members of each match of the operations: a collective call, or a message.
func Matches(ops []*Op) [][]Participant {
	type turn struct {
		Channel
		number int
	}
	var matches [][]Participant
	turns, found := map[Match]int{}, map[turn]int{}
	for index, call := range ops {
		parts := call.Runs
		if parts == nil {
			parts = ops[index : index+1]
		}
		for _, op := range parts {
			for _, match := range op.Matches {
				key := turn{Channel: match.Channel}
				if match.Side == Peeks {
					key.number = turns[Match{match.Channel, Receives}]
				} else if match.Side != Together {
					key.number = turns[match]
					turns[match]++
				}
				at, known := found[key]
				if !known {
					at, found[key], matches = len(matches), len(matches), append(matches, nil)
				}
				matches[at] = append(matches[at], Participant{index, op, match.Side})
			}
		}
	}
	return matches
}
