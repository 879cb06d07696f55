package script

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// AsksForReply is UCP_AM_SEND_FLAG_REPLY, which makes UCP give a message's handler an endpoint to the sender.
const AsksForReply = 1

// endpointName names a UCP endpoint by its rank, and its handle there.
type endpointName struct {
	rank   int
	handle int64
}

// requestSummary sums up the active messages that ask for a reply, at one end of a connection: those that a client
// sent on an endpoint, or those that reached a server with one reply endpoint.
type requestSummary struct {
	endpoint       endpointName
	client, server lower.Worker
	knowsClient    bool
	// An envelope is a hash of a message's id and header, and its content a hash of those and its data. Both are summed,
	// since messages may overtake one another.
	contents, envelopes, firstEnvelope uint64
	count, meanTime                    int64
}

// replyClues are what the two ends of a connection have in common, the surest first. The later ones are for data that
// arrived damaged or by rendezvous, for requests that never arrived, and for a damaged header.
var replyClues = []func(*requestSummary) uint64{
	func(s *requestSummary) uint64 { return s.contents },
	func(s *requestSummary) uint64 { return s.envelopes },
	func(s *requestSummary) uint64 { return s.firstEnvelope },
	func(*requestSummary) uint64 { return 0 },
}

// peerOf returns the worker that a rank's endpoint leads to, given the endpoint's definition.
func (j *Job) peerOf(rank int, endpoint *schema.Event) (peer lower.Worker, known bool) {
	peer, known = j.workers[j.lowering.PeerIdentity(j.lowering.Processes[rank], endpoint)]
	if !known {
		peer, known = j.replyPeers[endpointName{rank, endpoint.Handle}]
	}
	return peer, known
}

// findReplyPeers returns the worker that each reply endpoint leads to. UCP does not say, so each is paired with the
// client's endpoint that sent the requests that it came with. Clients that sent the same are paired in order of time.
func (j *Job) findReplyPeers() (map[endpointName]lower.Worker, error) {
	var sent, arrived []*requestSummary
	for rank := range j.Processes {
		ownSent, ownArrived, err := j.summariseRequests(rank)
		if err != nil {
			return nil, err
		}
		sent, arrived = append(sent, ownSent...), append(arrived, ownArrived...)
	}
	// UCP hands over the server's own endpoint to a client if it has one, and such clients need not be looked for.
	known := map[[2]lower.Worker]int{}
	for _, summary := range arrived {
		if summary.knowsClient {
			known[[2]lower.Worker{summary.client, summary.server}]++
		}
	}
	arrived = slices.DeleteFunc(arrived, func(summary *requestSummary) bool { return summary.knowsClient })
	sent = slices.DeleteFunc(sent, func(summary *requestSummary) bool {
		connection := [2]lower.Worker{summary.client, summary.server}
		known[connection]--
		return known[connection] >= 0
	})
	return pairRequests(sent, arrived), nil
}

func pairRequests(sent, arrived []*requestSummary) map[endpointName]lower.Worker {
	type likeness struct {
		server lower.Worker
		clue   uint64
	}
	byTime := func(a, b *requestSummary) int { return cmp.Compare(a.meanTime, b.meanTime) }
	slices.SortStableFunc(sent, byTime)
	slices.SortStableFunc(arrived, byTime)
	peers, isPaired := map[endpointName]lower.Worker{}, map[*requestSummary]bool{}
	for _, clue := range replyClues {
		clients := map[likeness][]*requestSummary{}
		for _, summary := range sent {
			if key := (likeness{summary.server, clue(summary)}); !isPaired[summary] {
				clients[key] = append(clients[key], summary)
			}
		}
		for _, summary := range arrived {
			if key := (likeness{summary.server, clue(summary)}); !isPaired[summary] && len(clients[key]) > 0 {
				client := clients[key][0]
				clients[key] = clients[key][1:]
				peers[summary.endpoint] = client.client
				isPaired[summary], isPaired[client] = true, true
			}
		}
	}
	return peers
}

// summariseRequests returns a summary for each endpoint on which a rank sent requests, and for each that came with some.
func (j *Job) summariseRequests(rank int) (sent, arrived []*requestSummary, err error) {
	process := j.lowering.Processes[rank]
	if !process.Makes(func(o *schema.Operation) bool { return o.Variant == schema.VariantActive }) {
		return nil, nil, nil
	}
	sentOn, arrivedWith := map[int64]*requestSummary{}, map[int64]*requestSummary{}
	err = lower.ReadEvents(j.Trace, j.Processes[rank], func(event *schema.Event) error {
		isMessage := event.Operation.Variant == schema.VariantActive && event.Phase&schema.PhaseEntry != 0 && event.Flags&schema.FlagBeneath == 0
		switch {
		case event.Operation == schema.DefineEndpoint:
			name, own := endpointName{rank, event.Handle}, lower.Worker{Process: rank, Handle: event.Object}
			peer, isKnown := j.peerOf(rank, event)
			arrivedWith[event.Handle] = &requestSummary{endpoint: name, client: peer, server: own, knowsClient: isKnown}
			if isKnown {
				sentOn[event.Handle] = &requestSummary{endpoint: name, client: own, server: peer, knowsClient: true}
			}
		case !isMessage:
		case event.Operation == schema.UCPArrival:
			arrived = j.addToSummary(arrived, arrivedWith[event.Arg(schema.RoleEndpoint)], event, event.SourceTag)
		case event.Operation.Takes(schema.RoleSendBuffer) && event.Arg(schema.RoleOptions)&AsksForReply != 0:
			sent = j.addToSummary(sent, sentOn[event.Object], event, event.Tag)
		}
		return nil
	})
	return sent, arrived, err
}

// addToSummary adds a message to a summary, if there is one, and a summary to the list with its first message.
func (j *Job) addToSummary(list []*requestSummary, summary *requestSummary, event *schema.Event, id int64) []*requestSummary {
	if summary == nil {
		return list
	}
	var header, data uint64
	for _, snapshot := range event.Snapshots {
		switch {
		case snapshot.Owner != event.Seq || snapshot.Part != schema.PartPayload:
		case snapshot.Side == schema.SideCompare:
			header = snapshot.Digest
		default:
			data = snapshot.Digest
		}
	}
	envelope := j.hash(id, int64(header))
	if summary.count == 0 {
		summary.firstEnvelope, list = envelope, append(list, summary)
	}
	summary.count++
	summary.envelopes += envelope
	summary.contents += j.hash(id, int64(header), int64(data))
	summary.meanTime += (event.Start + j.Processes[summary.endpoint.rank].ClockOffset - summary.meanTime) / summary.count
	return list
}
