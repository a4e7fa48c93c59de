package pmi

import (
	"fmt"
	"hash/fnv"
	"io"
	"net/url"
	"strconv"
	"strings"
	"sync"
)

// Volley's own servers and ranks also exchange notes, which have no reply and may come at any time.
// A server sends none until the rank has, so other clients never see one. A note is its escaped words
// between commas, cut into as many lines as it needs:
//
//	cmd=volley_more text=0,accuse,77,3,it+did+not+ans
//	cmd=volley_note text=wer
const (
	noteCommand = "volley_note"
	moreCommand = "volley_more"
	noteChunk   = maxLine - 64

	// MaxNote bounds the length of a note, once escaped.
	MaxNote = 16 << 20
)

// TolerantStore begins the name of an OwnStore whose job goes on when a rank fails.
const TolerantStore = OwnStore + "ft-"

// ParentStore begins the name of a store that is served by the process which spawned the job.
const ParentStore = "spawned-by-volley-"

// JobNumber derives a job's number from the launcher's name for it.
func JobNumber(store string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(store))
	return hash.Sum64()
}

// A Note is a message between a rank and its launcher.
type Note struct {
	Topic int // JobTopic, or one that the rank has opened
	Verb  string
	Words []string
}

// JobTopic is for notes about the rank's own job.
const JobTopic = 0

// The verbs of JobTopic.
const (
	VerbListen  = "listen"  // from a rank, which takes notes from now on
	VerbAccuse  = "accuse"  // from a rank: a job's number, a rank that has failed, and the reason
	VerbFailed  = "failed"  // to a rank: ranks that have failed
	VerbClosed  = "closed"  // to a rank: ranks that have closed
	VerbCall    = "call"    // either way: the other rank, and a text
	VerbTaken   = "taken"   // either way: answers a call, so that the next may be sent
	VerbPing    = "ping"    // to a rank that has sent VerbAlive, which it must do again
	VerbAlive   = "alive"   // from a rank of a TolerantStore: perhaps its own failure timeout
	VerbRecords = "records" // to a rank of a ParentStore: each key and its value
)

// VerbConfirm opens a topic. The launcher answers with the same verb, unless it has given the rank up.
const VerbConfirm = "confirm"

// String returns the note in printable ASCII, as ParseNote reads it.
func (n Note) String() string {
	words := []string{strconv.Itoa(n.Topic), url.QueryEscape(n.Verb)}
	for _, word := range n.Words {
		words = append(words, url.QueryEscape(word))
	}
	return strings.Join(words, ",")
}

func (n Note) write(to io.Writer) error {
	text := n.String()
	if len(text) > MaxNote {
		return fmt.Errorf("a request to the launcher takes %d bytes, and the limit is %d", len(text), MaxNote)
	}
	var lines []byte
	for ; len(text) > noteChunk; text = text[noteChunk:] {
		lines = fmt.Appendf(lines, "cmd=%s text=%s\n", moreCommand, text[:noteChunk])
	}
	_, err := to.Write(fmt.Appendf(lines, "cmd=%s text=%s\n", noteCommand, text)) // one write, so that nothing comes between
	return err
}

// nextSkippingNotes returns the next line that is no part of a note, and passes the notes before it to handleNote.
func (r reader) nextSkippingNotes(handleNote func(Note)) (message, error) {
	var text []byte
	for {
		m, err := r.next()
		if err != nil || m["cmd"] != noteCommand && m["cmd"] != moreCommand {
			return m, err
		}
		text = append(text, m["text"]...)
		if len(text) > MaxNote {
			return nil, fmt.Errorf("%w: a note longer than %d bytes", errMalformed, MaxNote)
		}
		if m["cmd"] == noteCommand {
			note, ok := ParseNote(string(text))
			if !ok {
				return nil, fmt.Errorf("%w: a note that cannot be read", errMalformed)
			}
			text = nil
			handleNote(note)
		}
	}
}

// ParseNote is the inverse of [Note.String].
func ParseNote(text string) (note Note, ok bool) {
	words := strings.Split(text, ",")
	topic, err := strconv.Atoi(words[0])
	for i := 1; i < len(words) && err == nil; i++ {
		words[i], err = url.QueryUnescape(words[i])
	}
	if err != nil || len(words) < 2 {
		return Note{}, false
	}
	return Note{Topic: topic, Verb: words[1], Words: words[2:]}, true
}

// topics gives each note that a client receives to its topic's handler.
type topics struct {
	mu       sync.Mutex
	handlers map[int]func(Note)
	last     int
}

func (t *topics) handleNote(note Note) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if handler := t.handlers[note.Topic]; handler != nil {
		handler(note)
	}
}

// Listen sets the handler for the notes of JobTopic. Like every handler it is given one note at a time, and must not
// block or call the client.
func (c *Client) Listen(handleNote func(Note)) error {
	c.topics.mu.Lock()
	c.topics.handlers[JobTopic] = handleNote
	c.topics.mu.Unlock()
	return c.Tell(Note{Verb: VerbListen})
}

// OpenTopic sends the first note of a new topic, whose notes go to handleNote until that returns false.
func (c *Client) OpenTopic(verb string, words []string, handleNote func(Note) (more bool)) (topic int, err error) {
	t := &c.topics
	t.mu.Lock()
	t.last++
	topic = t.last
	t.handlers[topic] = func(note Note) {
		if !handleNote(note) {
			delete(t.handlers, topic)
		}
	}
	t.mu.Unlock()
	err = c.Tell(Note{topic, verb, words})
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.handlers, topic)
	}
	return topic, err
}

// Tell sends a note to a launcher that is volley's own.
func (c *Client) Tell(note Note) error { return note.write(c.conn) }

// Post is Tell for a caller that must not block. Posted notes may overtake each other.
func (c *Client) Post(note Note) {
	go func() { _ = c.Tell(note) }() // Lost tells of a connection that has ended
}

// Flush returns once the server has taken the notes told so far, or has had long enough to.
func (c *Client) Flush() {
	ctx, cancel := c.bound()
	defer cancel()
	_, _ = c.ask(ctx, "cmd=get_maxes", "maxes") // any request will do, and any answer
}

// A Listener is an Uplink that takes more than PMI's own requests. Its methods must not block, and may call
// only the server's Post.
type Listener interface {
	// HandleNote takes a rank's note.
	HandleNote(rank int, note Note)

	// Closed says that a rank has finished in good order. It comes before its Leave.
	Closed(rank int)
}

func (s *Server) handleNote(rank int, conn io.Writer, note Note) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.members[rank]
	if !m.joined || m.gone {
		return
	}
	m.notes = conn
	if listener, ok := s.uplink.(Listener); ok {
		listener.HandleNote(rank, note)
	}
}

// Tell sends a note to a rank, if it takes them. It blocks while the rank is not reading.
func (s *Server) Tell(rank int, note Note) {
	var conn io.Writer
	s.mu.Lock()
	if m := s.members[rank]; m != nil && !m.gone {
		conn = m.notes
	}
	s.mu.Unlock()
	if conn != nil {
		_ = note.write(conn) // its own Serve sees a connection end
	}
}

// Post sends a note to a rank after those posted before it. It does not wait, since a rank need not be reading.
func (s *Server) Post(rank int, note Note) {
	m := s.members[rank]
	if m == nil {
		return
	}
	sent := make(chan struct{})
	earlier := m.posted.Swap(&sent)
	go func() {
		defer close(sent)
		if earlier != nil {
			<-*earlier
		}
		s.Tell(rank, note)
	}()
}

// Closed reports whether a rank has finished in good order.
func (s *Server) Closed(rank int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[rank].finalized
}
