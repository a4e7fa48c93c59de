package process_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

// executeSpecial has the commands that serve one test each. Their code lies beside that test.
func (p *worker) executeSpecial(verb, text string, n [3]int) (err error) {
	switch verb {
	case "sh":
		p.answer, err = shell(text)
	case "use-up-descriptors":
		p.releaseDescriptors, err = testenv.UseUpDescriptors(n[0])
	case "release-descriptors":
		p.releaseDescriptors()
	case "hostname":
		err = syscall.Sethostname([]byte(text))
	case "refuse":
		err = refuse(syscall.Errno(n[0]), n[1], n[2])
	case "idle":
		p.idle(n[0], n[1])
	case "cpu":
		p.answer, err = cpuTime()
	case "send-huge", "recv-huge":
		err = p.moveHuge(verb == "send-huge", n[0])
	case "send-unreadable":
		err = p.sendUnreadable(n[0], n[1])
	case "listeners":
		p.answer, err = listeners()
	case "record":
		record, _ := p.modex.own.Load(text)
		p.answer = fmt.Sprintf("%x", record)
	case "mislead":
		key, digits, _ := strings.Cut(text, " ")
		var record []byte
		record, err = hex.DecodeString(digits)
		p.modex.forged.Store(key, record)
	default:
		err = fmt.Errorf("no command %q", verb)
	}
	return err
}

func shell(script string) (string, error) {
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

func (p *worker) init() error {
	launcher, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	p.modex = &recordingModex{Modex: launcher}
	p.process, err = volley.Init(forever, volley.WithModex(p.modex))
	if err == nil {
		p.world = p.process.World()
	}
	return err
}

// A recordingModex remembers this rank's records, and can be given false ones for its peers.
type recordingModex struct {
	modex.Modex
	own, forged sync.Map
}

func (m *recordingModex) Put(ctx context.Context, key string, value []byte) error {
	m.own.Store(key, value)
	return m.Modex.Put(ctx, key, value)
}

func (m *recordingModex) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	if record, forged := m.forged.Load(key); forged {
		return record.([]byte), nil
	}
	return m.Modex.Get(ctx, rank, key)
}
