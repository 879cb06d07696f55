package match

import "github.com/verbatim-hpc/verbatim/internal/op"

// A send is normally paired once it has ended, since until then it may be cancelled. But some programs never wait for a
// send, and all later messages would wait for that one. So a send that lingers takes its receive out of the channel, and
// the two go back in when it ends.

// Linger lets the messages behind a pending send be judged.
func (r *Receiver) Linger(send op.Posting) {
	r.mailbox.End(r.mailbox.Find(send), op.Outcome{Happened: true})
	r.judgeArrivals(maxArrivals)
}

// StopLingering undoes Linger. It does nothing for any other pending send.
func (r *Receiver) StopLingering(send op.Posting) {
	p, isSetAside := r.lingering[send]
	if isSetAside {
		delete(r.lingering, send)
		r.mailbox.putBack(p.send)
	}
	if p.receive != nil {
		r.mailbox.putBack(p.receive)
	}
	r.mailbox.Find(send).ended = false
}
