//! Sockets over real sockets with small buffers.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::{spawn_local, yield_now};

use super::{BatchedStream, LARGEST_TAIL};
use crate::sys::{FileSlice, FileView, Payload};

fn run(test: impl Future<Output = ()>) {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default());
    let bounded = async { tokio::time::timeout(Duration::from_secs(60), test).await };
    runtime.unwrap().block_on(bounded).unwrap();
}

async fn pair() -> (BatchedStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap());
    let near = BatchedStream::from(near.await.unwrap());
    near.0.options().set_send_buffer_size(32 << 10).unwrap();
    near.0.options().set_tcp_nodelay(true).unwrap();
    (near, listener.accept().await.unwrap().0)
}

fn mapped(length: usize) -> (Arc<std::fs::File>, Arc<FileView>, Vec<u8>) {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let file = Arc::new(tempfile::tempfile().unwrap());
    file.write_all_at(&bytes, 0).unwrap();
    let view = FileView::map(file.clone(), length as u64).unwrap();
    (file, view, bytes)
}

async fn write(near: &mut BatchedStream, slice: FileSlice) {
    near.write_all_buf(&mut Payload::File(slice).into_buf())
        .await
        .unwrap();
}

async fn read_all(mut far: TcpStream) -> Vec<u8> {
    let mut received = Vec::new();
    far.read_to_end(&mut received).await.unwrap();
    received
}

#[test]
fn writes_of_every_kind_arrive_in_order_on_sockets_that_share_a_batch() {
    run(async {
        let (_, view, bytes) = mapped(1 << 20);
        let bytes = bytes::Bytes::from(bytes);
        let talk = |seed| {
            let (view, bytes) = (view.clone(), bytes.clone());
            spawn_local(async move {
                let (mut near, far) = pair().await;
                let (reader, mut random) =
                    (spawn_local(read_all(far)), fastrand::Rng::with_seed(seed));
                let mut expected = Vec::new();
                for _ in 0..100 {
                    let longest = random.choice([100, 30_000, 400_000]).unwrap();
                    let (start, length) = (random.usize(..500_000), random.usize(1..longest));
                    let plain = bytes.slice(start..start + length);
                    let body = match random.bool() {
                        true => Payload::Memory(plain.clone()),
                        false => Payload::File(view.slice(start as u64, length)),
                    };
                    let tail = &b"tail"[..random.usize(..2) * 4];
                    if random.bool() {
                        super::lend(&plain);
                    }
                    let mut unsent = Buf::chain(&b"head"[..], body.into_buf()).chain(tail);
                    near.write_all_buf(&mut unsent).await.unwrap();
                    expected.extend([b"head", &plain[..], tail].concat());
                    if random.bool() {
                        yield_now().await;
                    }
                }
                near.shutdown().await.unwrap();
                assert!(reader.await.unwrap() == expected, "seed {seed}");
            })
        };
        for task in [1, 2, 3].map(talk) {
            task.await.unwrap();
        }
    });
}

#[test]
fn a_peer_that_does_not_read_holds_up_the_writer_and_holds_no_file() {
    run(async {
        let (mut near, far) = pair().await;
        let (file, view, bytes) = mapped(LARGEST_TAIL);
        let mut count = 0;
        while !near.0.is_blocked() {
            write(&mut near, view.slice(0, bytes.len())).await;
            count += 1;
            yield_now().await;
        }
        drop(view);
        assert_eq!(Arc::strong_count(&file), 1);
        assert!(futures_util::FutureExt::now_or_never(near.write(b"more")).is_none());
        // What was accepted is sent even if its owner has gone.
        drop(near);
        assert!(read_all(far).await == bytes.repeat(count));
    });
}

#[test]
fn a_view_whose_file_is_cut_fails_the_socket_and_wakes_its_reader() {
    run(async {
        let (mut near, _far) = pair().await;
        let (file, view, _) = mapped(20_000);
        write(&mut near, view.slice(8192, 8192)).await;
        file.set_len(10_000).unwrap();
        assert_eq!(near.read(&mut [0; 8]).await.unwrap(), 0);
        assert!(near.shutdown().await.is_err());
    });
}

#[test]
fn under_a_raised_limit_progress_counts_what_the_peer_has_taken() {
    run(async {
        let (mut near, far) = pair().await;
        let socket = near.0.clone();
        let writing = spawn_local(async move {
            near.write_all(&vec![0; 2 << 20]).await.unwrap();
            near.shutdown().await.unwrap();
        });
        while !socket.is_blocked() {
            yield_now().await;
        }
        socket.unsent_limit.lock().was_ever_raised = true;
        assert_eq!(socket.progress(), socket.sent());

        assert_eq!(read_all(far).await.len(), 2 << 20);
        writing.await.unwrap();
        // A step for each half of the usual limit, once the last byte has been acknowledged.
        while socket.progress() != socket.sent() + 4 {
            yield_now().await;
        }
    });
}
