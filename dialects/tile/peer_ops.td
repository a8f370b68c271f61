// Ops between the ranks of a group. `peers` is where each rank's workspace is mapped, and `local` is this rank's own.
// See peer_state.h for what lies there. A wait ends after `patience` nanoseconds, or once any rank has reported a
// fault; it reports its own to every rank.

def Tile_EnterCallOp : Tile_Op<"enter_call"> {
  let summary = "The number of calls that this rank has finished with its workspace";
  let description = [{
    In the `first` launch of a call it also reports a fault if another call is under way.

    `%call = tile.enter_call %local of [%a, %b] {first}`
  }];
  let arguments = (ins I64:$local, Variadic<I64>:$peers, UnitAttr:$first);
  let results = (outs I64:$call);
  let assemblyFormat = "$local `of` `[` $peers `]` attr-dict";
}

def Tile_LeaveCallOp : Tile_Op<"leave_call"> {
  let summary = "Counts the call as finished once every block of this launch has come here";
  let arguments = (ins I64:$local);
  let assemblyFormat = "$local attr-dict";
}

def Tile_PeerBarrierOp : Tile_Op<"peer_barrier"> {
  let summary = "Waits for the block of the same number on every rank, and orders their memory accesses";
  let description = [{
    A call has two: `phase` 0 and 1. All ranks must bring the same `signature`, of which the low 24 bits count. The
    result says whether they came and did. With `multicast`, it also orders accesses through the multicast address.

    `%met = tile.peer_barrier 0 call %call signature %hash rank %rank, %local of [%a, %b] within %patience`
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<1>]>:$phase, I64:$call, I64:$signature,
                       I64:$rank, I64:$local, Variadic<I64>:$peers, I64:$patience, UnitAttr:$multicast);
  let results = (outs I1:$met);
  let assemblyFormat = [{
    $phase `call` $call `signature` $signature `rank` $rank `,` $local `of` `[` $peers `]` `within` $patience attr-dict
  }];
}

def Tile_PollOp : Tile_Op<"poll", [AttrSizedOperandSegments, Fuse_IntegersLike<"value", "offsets", 64>,
    Fuse_IntegersLike<"value", "mask", 1>]> {
  let summary = "A tile.load that waits until every word has been written by a `posted` store";
  let description = [{
    The memory must hold zeros until then. What has not come when the wait ends reads as NaN.
  }];
  let arguments = !con(Tile_AccessArguments, (ins I64:$local, Variadic<I64>:$peers, I64:$patience));
  let results = (outs Tile_Tile:$value);
  let assemblyFormat = !strconcat("$local `of` `[` $peers `]` `within` $patience `,` ", Tile_AccessFormat);
  let hasVerifier = 1;
}
