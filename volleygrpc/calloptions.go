package volleygrpc

import (
	"context"
	"math"
	"reflect"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/volley/volley/volleygrpc/internal/wire"
)

// callSettings are what an RPC's context and call options ask for.
type callSettings struct {
	request              wire.Request
	codec                codec
	compressor           encoding.Compressor // or nil
	credentials          credentials.PerRPCCredentials
	sendLimit, recvLimit int
	failFast, wantsPeer  bool
}

// configure fills in s, which is zero. intercepted says whether an interceptor has seen opts. Its error is a status.
func (c *clientConn) configure(ctx context.Context, s *callSettings, method string, opts []grpc.CallOption, intercepted bool) error {
	s.sendLimit, s.recvLimit = math.MaxInt, math.MaxInt
	if len(opts) > 0 {
		if err := s.apply(opts, intercepted); err != nil {
			return err
		}
	}
	if s.codec == nil {
		s.codec = c.codec
	}
	s.request.Metadata, _ = metadata.FromOutgoingContext(ctx)
	if s.credentials != nil {
		if err := s.addCredentials(ctx, method); err != nil {
			return err
		}
	}
	if s.request.Metadata != nil {
		if err := wire.CheckMetadata(s.request.Metadata); err != nil {
			return internalError(err)
		}
	}
	if s.failFast && ctx.Err() == nil && c.client.Transport() == "" {
		return status.Error(codes.Unavailable, "volleygrpc: there is no connection, and the call is not to wait for one")
	}
	return nil
}

func (s *callSettings) apply(opts []grpc.CallOption, intercepted bool) error {
	var forced string // the name of the codec
	for _, opt := range opts {
		switch o := opt.(type) {
		case grpc.StaticMethodCallOption, grpc.EmptyCallOption: // they ask for nothing
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.OnFinishCallOption: // they wait for the end
		case grpc.MaxRetryRPCBufferSizeCallOption: // nothing is kept for a retry
		case grpc.PeerCallOption:
			s.wantsPeer = true
		case grpc.FailFastCallOption:
			s.failFast = o.FailFast
		case grpc.MaxRecvMsgSizeCallOption:
			s.recvLimit = o.MaxRecvMsgSize
		case grpc.MaxSendMsgSizeCallOption:
			s.sendLimit = o.MaxSendMsgSize
		case grpc.PerRPCCredsCallOption:
			s.credentials = o.Creds
		case grpc.CompressorCallOption:
			s.request.Compressor = o.CompressorType
		case grpc.ContentSubtypeCallOption:
			s.request.Subtype = o.ContentSubtype
		case grpc.ForceCodecCallOption:
			s.codec, forced = sliceCodec{o.Codec}, o.Codec.Name()
		case grpc.ForceCodecV2CallOption:
			s.codec, forced = bufferCodec{o.CodecV2}, o.CodecV2.Name()
		case grpc.CustomCodecCallOption:
			s.codec, forced = sliceCodec{o.Codec}, ""
		default:
			if !intercepted || !isForInterceptors(opt) {
				return status.Errorf(codes.Internal, "volleygrpc: cannot honour the call option %T", opt)
			}
		}
	}
	if s.request.Subtype == "" {
		s.request.Subtype = strings.ToLower(forced)
	}
	return s.lookUpNames()
}

// isForInterceptors reports whether opt is a program's own. Such a type embeds grpc.EmptyCallOption, and asks nothing of a connection.
func isForInterceptors(opt grpc.CallOption) bool {
	if opt == nil {
		return false
	}
	t := pointee(reflect.TypeOf(opt))
	if t.Kind() != reflect.Struct || t.PkgPath() == reflect.TypeFor[grpc.EmptyCallOption]().PkgPath() {
		return false
	}
	field, found := t.FieldByName("EmptyCallOption")
	return found && field.Anonymous
}

func (s *callSettings) lookUpNames() error {
	if s.codec == nil && s.request.Subtype != "" {
		s.codec = registeredCodec(s.request.Subtype)
		if s.codec == nil {
			return status.Errorf(codes.Internal, "volleygrpc: the content-subtype %q has no registered codec", s.request.Subtype)
		}
	}
	if s.request.Compressor == encoding.Identity {
		s.request.Compressor = ""
	}
	if s.request.Compressor != "" {
		s.compressor = encoding.GetCompressor(s.request.Compressor)
		if s.compressor == nil {
			return status.Errorf(codes.Internal, "volleygrpc: the compressor %q is not registered", s.request.Compressor)
		}
	}
	return nil
}

// addCredentials puts their values before the context's. Package service does not say whether a connection is private, so
// credentials that need that are refused.
func (s *callSettings) addCredentials(ctx context.Context, method string) error {
	if s.credentials.RequireTransportSecurity() {
		return status.Error(codes.Unauthenticated, "volleygrpc: the credentials require transport security, which cannot be confirmed")
	}
	servicePath := method[:max(strings.LastIndexByte(method, '/'), 0)]
	pairs, err := s.credentials.GetRequestMetadata(credentials.NewContextWithRequestInfo(ctx, credentials.RequestInfo{Method: method}), servicePath)
	if err == nil {
		s.request.Metadata = metadata.Join(metadata.New(pairs), s.request.Metadata)
		return nil
	}
	if st, ok := status.FromError(err); ok && !isApplicationCode(st.Code()) {
		return err
	}
	return status.Errorf(codes.Internal, "volleygrpc: the credentials have failed: %v", err)
}

// isApplicationCode reports whether gRPC leaves code to handlers alone.
func isApplicationCode(code codes.Code) bool {
	switch code {
	case codes.Aborted, codes.AlreadyExists, codes.DataLoss, codes.FailedPrecondition, codes.InvalidArgument, codes.NotFound, codes.OutOfRange:
		return true
	}
	return false
}

// storeResults serves the options that take what an RPC has brought. A nil header means that none came. from is nil only if no
// option wants it.
func storeResults(opts []grpc.CallOption, header, trailer metadata.MD, from *peer.Peer) {
	for _, opt := range opts {
		switch o := opt.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = nil
			if header != nil {
				*o.HeaderAddr = header.Copy()
			}
		case grpc.TrailerCallOption:
			*o.TrailerAddr = trailer.Copy()
		case grpc.PeerCallOption:
			*o.PeerAddr = *from
		}
	}
}

// reportFinish is called once for each RPC, whether or not that has started. It returns err.
func reportFinish(opts []grpc.CallOption, err error) error {
	for _, opt := range opts {
		if o, ok := opt.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
	return err
}
