package volleygrpc

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/volley/volley/volleygrpc/internal/wire"
)

type unaryMethod struct {
	*registrar
	name    string
	impl    any
	handler grpc.MethodHandler
}

// answer is a service.Handler. Every status goes in the reply. Package service deals with a panic.
func (m *unaryMethod) answer(parent context.Context, request, reply []byte) ([]byte, error) {
	var envelope wire.Request
	data, err := envelope.ParseCall(request)
	if err != nil {
		return appendFailure(reply, errMalformed)
	}
	ctx := newUnaryContext(parent, m, envelope.Metadata)
	defer ctx.end()
	c := m.codecFor(envelope.Subtype)

	d := spareDecoders.Get().(*decoder)
	d.codec, d.data = c, data
	message, err := m.handler(m.impl, ctx, d.decode, m.unaryServer)
	d.codec, d.data = nil, nil
	spareDecoders.Put(d)

	var response wire.Response
	response.Header, response.Trailer = ctx.takeMetadata()
	if err == nil {
		answer, envelopeErr := response.Append(reply)
		if envelopeErr != nil {
			return appendFailure(reply, internalError(envelopeErr))
		}
		if answer, err = marshal(c, answer, message); err == nil {
			return answer, nil
		}
	}
	response.Status = handlerStatus(err)
	answer, err := response.Append(reply)
	if err != nil {
		return appendFailure(reply, internalError(err))
	}
	return answer, nil
}

// appendFailure answers with a status alone.
func appendFailure(reply []byte, err error) ([]byte, error) {
	response := wire.Response{Status: status.Convert(err)}
	return response.Append(reply)
}

// answerStream is a grpc.StreamHandler.
func (m *unaryMethod) answerStream(impl any, s grpc.ServerStream) error {
	message, err := m.handler(impl, s.Context(), s.RecvMsg, m.unaryServer)
	if err != nil {
		return err
	}
	return s.SendMsg(message)
}

// A decoder gives a handler its request. It is used again, so that a call does not allocate a closure.
type decoder struct {
	codec  codec
	data   []byte
	decode func(message any) error
}

var spareDecoders = sync.Pool{New: func() any {
	d := new(decoder)
	d.decode = func(message any) error { return unmarshal(d.codec, d.data, message) }
	return d
}}
