package wire

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/service/internal/topiclog"
)

// These bytes must never change, or two releases cannot talk to each other.
func TestServiceProtocolVersion1(t *testing.T) {
	terms := Terms{Transports: Shm | TCP, Socket: OffHost, Policy: secure.Auto, Certified: true, MaxMessage: 0x04030201, Stack: sys.StackID{0: 0xa0, 15: 0xaf}}
	const termsBytes = "05 02 01 01 01020304 a00000000000000000000000000000af "
	id, proof := ID{0: 0xb0, 15: 0xbf}, secure.Binding{1}.Prove([]byte("secret"), secure.Client, Magic[:])
	const idBytes, proofBytes = "b00000000000000000000000000000bf", "13f80e03463a73889c596c69e45b8e30108bee17c628cc3b1f24011fb7e65382"
	for want, message := range map[string]any{
		"89766f6c6c657973 0100 0201" + proofBytes:   Hello{Magic, Version, 0x102, proof},
		"89766f6c6c657973 0100 01" + proofBytes:     Welcome{Magic, Version, Accepted, proof},
		termsBytes + idBytes + "0102030405060708":   Offer{terms, id, 0x0807060504030201},
		termsBytes + idBytes + "01020304":           Request{terms, id, 0x04030201},
		"01 02 03 04 05":                            []Verdict{Accepted, WrongSecret, NoVersion, Full, UnknownSession},
		"01 02 04":                                  []Transport{Shm, Verbs, TCP},
		"00 01 02":                                  []Socket{Path, OnHost, OffHost},
		"000102":                                    []secure.Policy{secure.Off, secure.Auto, secure.On},
		"63 73":                                     []secure.Role{secure.Client, secure.Server},
		"01 02 03 04 05 06 07 08 09 0a":             []Kind{Call, Open, Answer, More, Cancel, GoAway, Data, Credit, EOF, Close},
		"0100000000000002 03000000 04000000":        Grant{Ticket{0: 1, 7: 2}, 3, 4}.Append(nil),
		"0b 0c 0d 0e 0f 10 11 12":                   []Kind{Subscribe, Subscribed, Run, Rest, Progress, Sleep, Notice, Unsubscribe},
		"00 01 02 03 04 05 06 07":                   []Status{OK, Failed, Panicked, NotFound, TooLong, Busy, Unstarted, Refused},
		"0201000000000000 0403000000000000":         AppendMark(nil, topiclog.Mark{Position: 0x102, Count: 0x304}),
		"0000000000000000 ffffffffffffff7f":         []Deadline{Never, NoDeadline},
		"01 02 0403 08070605 0a09000000000000 6869": AppendRequest(Header{Call, 2, 0x304, 0x05060708}.Append(nil), 0x90a, "hi"),
	} {
		var got bytes.Buffer
		require.NoError(t, Write(&got, message))
		assert.Equal(t, strings.ReplaceAll(want, " ", ""), hex.EncodeToString(got.Bytes()), "%T", message)
	}
	assert.Equal(t, []string{"volley-service"}, Protocols)
	assert.Equal(t, []int{1024, 1024, 255, 4096, 65536, 262144, 1, 2}, []int{MaxCalls, MaxStreams, MaxName, Short, MaxError, StreamWindow, Expired, IDSize})
	assert.Equal(t, []int{1024, 16, 0xff, 0x100, 0x200, 1, 2, 3, 4}, []int{MaxSubscriptions, MaxUnanswered, PolicyBits, FromMark, Mapping, Published, PassedOver, Ended, Moved})
	assert.Equal(t, []int{5000, 4 << 20, 136}, []int{Window(5000), Window(1 << 30), RunCost(8)})
}

func TestAgree(t *testing.T) {
	const all = Shm | Verbs | TCP
	elsewhere := sys.StackID{1}
	for name, c := range map[string]struct {
		a, b Terms
		want Agreement
	}{
		"containers with one directory": {Terms{}, Terms{Stack: elsewhere}, Agreement{Transport: Shm, OneClock: true}},
		"a forwarded path":              {Terms{Transports: TCP}, Terms{Stack: elsewhere}, Agreement{Transport: TCP}},
		"loopback":                      {Terms{Socket: OnHost}, Terms{Socket: OnHost}, Agreement{Transport: Shm, OneClock: true}},
		"loopback, encrypt=on":          {Terms{Socket: OnHost, Transports: TCP}, Terms{Socket: OnHost, Policy: secure.On}, Agreement{TCP, true, false, true}},
		"loopback with certificates":    {Terms{Socket: OnHost, Transports: TCP}, Terms{Socket: OnHost, Certified: true}, Agreement{Transport: TCP, OneClock: true}},
		"a forwarded port":              {Terms{Socket: OnHost, Transports: Shm | TCP, Policy: secure.Auto}, Terms{Socket: OnHost, Stack: elsewhere}, Agreement{TCP, true, true, false}},
		"a path that leads to a port":   {Terms{Transports: Shm | TCP}, Terms{Socket: OnHost}, Agreement{Transport: TCP, OneClock: true}},
		"two hosts":                     {Terms{Socket: OffHost, Policy: secure.Auto}, Terms{Socket: OnHost}, Agreement{Verbs, true, true, false}},
		"two hosts, encrypt=off":        {Terms{Socket: OffHost, Transports: TCP}, Terms{Socket: OffHost}, Agreement{TCP, false, true, false}},
		"two hosts, encrypt=on":         {Terms{Socket: OffHost, Policy: secure.On}, Terms{Socket: OffHost}, Agreement{TCP, true, true, false}},
		"two hosts with certificates":   {Terms{Socket: OffHost, Certified: true}, Terms{Socket: OffHost}, Agreement{TCP, true, true, false}},
		"verbs on one host":             {Terms{Transports: Verbs}, Terms{}, Agreement{Verbs, false, true, true}},
		"only unknown transports":       {Terms{Transports: 0x80}, Terms{Transports: 0x80}, Agreement{OneClock: true}},
	} {
		c.a.Transports, c.b.Transports = cmp.Or(c.a.Transports, all), cmp.Or(c.b.Transports, all)
		assert.Equal(t, c.want, Agree(c.a, c.b), name)
		assert.Equal(t, c.want, Agree(c.b, c.a), name)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(append(AppendRequest(Header{Call, 2, 3, 4}.Append(nil), 5, "hi"), "body"...))
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, rest := Parse(frame)
		if mark, body, ok := ParseMark(rest); ok {
			assert.Equal(t, frame, append(AppendMark(h.Append(nil), mark), body...))
			grant, whole := ParseGrant(body)
			assert.Equal(t, whole, bytes.Equal(body, grant.Append(nil)))
		} else {
			assert.Less(t, len(frame), MarkedSize)
		}
		if deadline, name, body, ok := h.ParseRequest(rest); ok {
			assert.Equal(t, frame, append(AppendRequest(h.Append(nil), deadline, string(name)), body...))
		} else {
			assert.Less(t, len(frame), RequestSize+int(h.Detail))
		}
	})
}
