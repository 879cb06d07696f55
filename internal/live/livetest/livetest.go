// Package livetest lets a test follow a finished trace, with a team in its own process.
package livetest

import (
	"maps"

	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Member is an analyze.Team that counts the bytes it has exchanged with the others.
type Member struct {
	Sent, Received int

	index, count int
	links        []chan []byte // from each to each
}

// Team returns so many members.
func Team(count int) []*Member {
	links, members := make([]chan []byte, count*count), make([]*Member, count)
	for i := range links {
		links[i] = make(chan []byte, 1)
	}
	for index := range members {
		members[index] = &Member{index: index, count: count, links: links}
	}
	return members
}

// Place implements analyze.Team.
func (m *Member) Place() (index, count int) { return m.index, m.count }

// Exchange implements analyze.Team.
func (m *Member) Exchange(messages [][]byte) ([][]byte, error) {
	for to, message := range messages {
		m.links[m.index*m.count+to] <- message
		m.Sent += len(message)
	}
	incoming := make([][]byte, m.count)
	for from := range incoming {
		incoming[from] = <-m.links[from*m.count+m.index]
		m.Received += len(incoming[from])
	}
	return incoming, nil
}

// Read returns copies of a trace's manifests, and queues with all of the processes whose home is a member.
func Read(trace *schema.Trace, homes []int, member int) (processes []*schema.Process, queues []*live.Queue, err error) {
	queues = make([]*live.Queue, len(homes))
	for i, process := range trace.Processes {
		copied := *process
		processes = append(processes, &copied)
		if homes[i] == member && err == nil {
			queues[i], err = queueOf(trace, process)
		}
	}
	return processes, queues, err
}

func queueOf(trace *schema.Trace, process *schema.Process) (*live.Queue, error) {
	sites, err := trace.Sites(process)
	if err != nil {
		return nil, err
	}
	payloads, err := trace.Payloads(process)
	if err != nil {
		return nil, err
	}
	queue := live.NewQueue(0)
	maps.Copy(queue.Sites, sites)
	return queue, lower.ReadEvents(trace, process, func(event *schema.Event) error {
		for _, snapshot := range event.Snapshots {
			start, end := queue.PayloadEnd(), snapshot.Data+snapshot.DataLength()
			if snapshot.Data == schema.NoData || end <= start {
				continue
			}
			data, err := payloads.Bytes(start, end-start)
			if err != nil {
				return err
			}
			_, _ = queue.WritePayload(data)
		}
		return queue.Write(event)
	})
}
