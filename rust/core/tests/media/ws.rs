use talkover_core::ws::{Error, Opcode, Reader, write};

use crate::pieces;

fn read(reader: &mut Reader, bytes: &[u8]) -> Result<Vec<(Opcode, Vec<u8>)>, Error> {
    let mut messages = Vec::new();
    reader.feed(&mut bytes.to_vec(), |opcode, payload| messages.push((opcode, payload.to_vec())))?;
    Ok(messages)
}

#[test]
fn the_examples_of_rfc_6455_are_read_and_written() {
    let masked = [0x81, 0x85, 0x37, 0xfa, 0x21, 0x3d, 0x7f, 0x9f, 0x4d, 0x51, 0x58];
    let mut out = Vec::new();
    write(&mut out, Opcode::Text, Some([0x37, 0xfa, 0x21, 0x3d]), b"Hello");
    assert_eq!(out, masked);
    assert_eq!(read(&mut Reader::new(true, 99), &masked).unwrap(), [(Opcode::Text, b"Hello".to_vec())]);

    let fragments_around_a_ping = b"\x01\x03Hel\x89\x00\x80\x02lo";
    assert_eq!(
        read(&mut Reader::new(false, 99), fragments_around_a_ping).unwrap(),
        [(Opcode::Ping, vec![]), (Opcode::Text, b"Hello".to_vec())]
    );
}

#[test]
fn messages_survive_any_cutting() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let masked = rng.bool();
        let (mut wire, mut sent) = (Vec::new(), Vec::new());
        for length in [0, 125, 126, 65_535, 65_536, rng.usize(..3000)] {
            let payload: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
            write(&mut wire, Opcode::Binary, masked.then(|| rng.u32(..).to_be_bytes()), &payload);
            sent.push((Opcode::Binary, payload));
        }
        let mut reader = Reader::new(masked, 65_536);
        let longest = 1 << rng.u32(0..17);
        let got =
            pieces(&mut rng, &wire, longest).into_iter().flat_map(|piece| read(&mut reader, piece).unwrap());
        assert!(got.eq(sent), "seed {seed}");
    }
}

#[test]
fn a_bad_frame_is_refused_at_its_header() {
    let refusal = |bytes: &[u8]| read(&mut Reader::new(false, 8), bytes).unwrap_err();
    assert_eq!(refusal(b"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"), Error::TooLarge);
    assert_eq!(refusal(b"\x02\x05hello\x80\x04"), Error::TooLarge);
    for bytes in
        [&b"\xc2\x00"[..], b"\x83\x00", b"\x82\x80mask", b"\x09\x00", b"\x80\x00", b"\x01\x00\x81\x00"]
    {
        assert!(matches!(refusal(bytes), Error::Malformed(_)), "{bytes:?}");
    }
}
