//! The thread that fetches one subtask's partitions, so that its worker never waits for a broker.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Weak;
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::{Offset, TopicPartitionList};

use super::{Complaints, Offsets, Start, Subscription};
use crate::connector::{Partition, Subtask, Waker};
use crate::error::{Error, Result};

const PATIENCE: Duration = Duration::from_millis(100);
/// How often it looks for new partitions, which also shows that the brokers are there.
const DISCOVERY: Duration = Duration::from_secs(2);
const CHUNK_MESSAGES: usize = 1024;
const CHUNK_BYTES: usize = 256 << 10;

pub enum Fetched {
    /// The partitions that it has begun to read. This comes before their messages.
    Assigned(Vec<Offsets>),
    Messages(Chunk),
    News(Partition),
}

/// Messages of one partition, in order.
#[derive(Default)]
pub struct Chunk {
    pub partition: i32,
    pub messages: Vec<Held>,
    pub data: Vec<u8>,
}

pub struct Held {
    pub offset: i64,
    pub timestamp: i64,
    /// Where its value and its key are in the data.
    pub parts: [Option<Range<usize>>; 2],
}

pub struct Fetcher {
    subscription: Subscription,
    subtask: Subtask,
    consumer: BaseConsumer<Complaints>,
    sender: Sender<Result<Fetched>>,
    waker: Waker,
    /// Those that have not ended, each with how long it has been at its present end.
    reading: BTreeMap<i32, (Offsets, Option<Duration>)>,
    known: Vec<i32>,
    /// The time since the last round that went to waiting for the worker. A partition is not silent in that.
    blocked: Duration,
}

impl Fetcher {
    /// `restored` are the offsets of all subtasks. It runs for as long as `is_wanted`.
    pub fn start(
        subscription: Subscription,
        subtask: Subtask,
        restored: Vec<Offsets>,
        sender: Sender<Result<Fetched>>,
        waker: Waker,
        is_wanted: Weak<()>,
    ) -> Result<()> {
        let (consumer, (reading, known, blocked)) = (subscription.topic.consumer()?, Default::default());
        let mut fetcher = Fetcher { subscription, subtask, consumer, sender, waker, reading, known, blocked };
        std::thread::spawn(move || {
            if let Err(error) = fetcher.run(&restored, &|| is_wanted.upgrade().map(drop).ok_or_else(Error::cancelled)) {
                _ = fetcher.sender.send(Err(error));
            }
            drop(fetcher.sender);
            (fetcher.waker)();
        });
        Ok(())
    }

    fn send(&mut self, fetched: Fetched) -> Result<()> {
        let started = Instant::now();
        self.sender.send(Ok(fetched)).map_err(|_| Error::cancelled())?;
        (self.waker)();
        self.blocked += started.elapsed();
        Ok(())
    }

    fn run(&mut self, restored: &[Offsets], carry_on: &dyn Fn() -> Result<()>) -> Result<()> {
        let attend = || {
            while self.consumer.poll(PATIENCE / 10).is_some() {}
            carry_on()
        };
        let partitions = self.subscription.topic.first_partitions(self.consumer.client(), &attend)?;
        // A partition that the checkpoint does not know is new, so all of it is.
        self.assign(
            &partitions,
            if restored.is_empty() { self.subscription.start } else { Start::Earliest },
            restored,
        )?;
        let (mut round, mut asked, mut answered) = (Instant::now(), Instant::now(), Instant::now());
        while !(self.subscription.is_bounded && self.reading.is_empty()) {
            carry_on()?;
            self.fetch()?;
            if asked.elapsed() >= DISCOVERY {
                asked = Instant::now();
                match self.subscription.topic.partitions(self.consumer.client(), DISCOVERY / 2) {
                    Ok(Some(partitions))
                        if self.subscription.is_bounded || self.assign(&partitions, Start::Earliest, &[]).is_ok() =>
                    {
                        answered = asked
                    }
                    // A broker that is starting may not know its topics yet.
                    outcome if answered.elapsed() > self.subscription.topic.timeout + DISCOVERY + self.blocked => {
                        return outcome.and(Err(self.subscription.topic.unreachable(self.consumer.client())));
                    }
                    _ => {}
                }
            }
            if round.elapsed() >= PATIENCE {
                let (passed, blocked) =
                    (std::mem::replace(&mut round, Instant::now()).elapsed(), std::mem::take(&mut self.blocked));
                self.report_silence(if answered < asked { Duration::ZERO } else { passed.saturating_sub(blocked) })?;
                (asked, answered) = (asked + blocked, answered + blocked);
            }
        }
        Ok(())
    }

    fn report_silence(&mut self, more: Duration) -> Result<()> {
        let silent = self.reading.iter_mut().filter_map(|(partition, (_, silence))| {
            *silence.as_mut()? += more;
            Some(Partition::Silent(*partition, silence.as_ref()?.as_millis() as i64))
        });
        silent.collect::<Vec<_>>().into_iter().try_for_each(|news| self.send(Fetched::News(news)))
    }

    fn first_offset(&self, partition: i32, start: Start, [low, high]: [i64; 2]) -> KafkaResult<i64> {
        let (topic, mut list) = (&self.subscription.topic, TopicPartitionList::new());
        list.add_partition_offset(
            &topic.name,
            partition,
            if let Start::Time(millis) = start { Offset::Offset(millis.max(0)) } else { Offset::Invalid },
        )?;
        let (found, otherwise) = match start {
            Start::Earliest => return Ok(low),
            Start::Latest => return Ok(high),
            Start::Group => (self.consumer.committed_offsets(list, topic.timeout)?, low),
            Start::Time(_) => (self.consumer.offsets_for_times(list, topic.timeout)?, high),
        };
        found.elements()[0].error()?;
        Ok(if let Offset::Offset(offset) = found.elements()[0].offset() { offset } else { otherwise })
    }

    /// Begins to read those of `partitions` that are new and this subtask's.
    fn assign(&mut self, partitions: &[i32], start: Start, restored: &[Offsets]) -> Result<()> {
        let (topic, is_first) = (&self.subscription.topic, self.known.is_empty());
        let (mut new, mut list) = (Vec::new(), TopicPartitionList::new());
        let is_new = |partition: &&i32| {
            **partition as usize % self.subtask.count == self.subtask.index && !self.known.contains(partition)
        };
        for &partition in partitions.iter().filter(is_new) {
            let failed = |error| topic.failed("find the offsets of", error);
            let (low, high) = self.consumer.fetch_watermarks(&topic.name, partition, topic.timeout).map_err(failed)?;
            let offsets = match restored.iter().find(|known| known.partition == partition) {
                Some(restored) => *restored,
                None => {
                    let next = self.first_offset(partition, start, [low, high]).map_err(failed)?;
                    Offsets { partition, next, end: self.subscription.is_bounded.then_some(high) }
                }
            };
            if !(low..=high).contains(&offsets.next) {
                return Err(self.lost(format!(
                    "partition {partition} is to be read from offset {}, but holds {low} to {high}",
                    offsets.next
                )));
            }
            list.add_partition_offset(&topic.name, partition, Offset::Offset(offsets.next)).map_err(failed)?;
            new.push(offsets);
        }
        self.known = partitions.to_vec();
        if new.is_empty() && !is_first {
            return Ok(());
        }
        self.consumer.incremental_assign(&list).map_err(|error| topic.failed("read", error))?;
        self.reading.extend(new.iter().map(|offsets| (offsets.partition, (*offsets, None))));
        self.send(Fetched::Assigned(new.clone()))?;
        new.iter()
            .filter(|offsets| offsets.end.is_some_and(|end| end <= offsets.next))
            .try_for_each(|offsets| self.reach_end(offsets.partition))
    }

    fn lost(&self, what: String) -> Error {
        self.subscription
            .topic
            .failed("read", what)
            .note("the messages were lost to retention, or the topic was made anew")
    }

    fn reach_end(&mut self, partition: i32) -> Result<()> {
        match self.reading.get_mut(&partition) {
            Some((Offsets { end: None, .. }, silence)) => _ = silence.get_or_insert_default(),
            Some(_) => {
                self.reading.remove(&partition);
                let mut list = TopicPartitionList::new();
                list.add_partition(&self.subscription.topic.name, partition);
                _ = self.consumer.pause(&list);
                self.send(Fetched::News(Partition::Ended(partition)))?;
            }
            None => {}
        }
        Ok(())
    }

    /// Hands on what has come, waiting a little for the first of it.
    fn fetch(&mut self) -> Result<()> {
        let (mut chunks, mut failure) = (Vec::<Chunk>::new(), None);
        for count in 0..CHUNK_MESSAGES {
            match self.consumer.poll(if count == 0 { PATIENCE } else { Duration::ZERO }) {
                Some(Ok(message)) => {
                    if chunks.last().is_none_or(|chunk| chunk.partition != message.partition()) {
                        chunks.push(Chunk { partition: message.partition(), ..Chunk::default() });
                    }
                    if chunks.last_mut().expect("just added").push(&message) >= CHUNK_BYTES {
                        break;
                    }
                }
                other => {
                    failure = other.and_then(Result::err);
                    break;
                }
            }
        }
        chunks.into_iter().try_for_each(|chunk| self.hand_on(chunk))?;
        match failure {
            Some(KafkaError::PartitionEOF(partition)) => self.reach_end(partition),
            Some(KafkaError::MessageConsumption(
                RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::OffsetOutOfRange,
            )) => Err(self.lost("the next offset of a partition is no longer there".into())),
            // The client gets over lost connections by itself, and the default group need not be one that it may use.
            Some(KafkaError::MessageConsumption(
                RDKafkaErrorCode::BrokerTransportFailure
                | RDKafkaErrorCode::AllBrokersDown
                | RDKafkaErrorCode::Resolve
                | RDKafkaErrorCode::OperationTimedOut
                | RDKafkaErrorCode::SSL
                | RDKafkaErrorCode::Authentication
                | RDKafkaErrorCode::UnknownTopicOrPartition
                | RDKafkaErrorCode::UnknownPartition
                | RDKafkaErrorCode::GroupAuthorizationFailed,
            ))
            | None => Ok(()),
            Some(error) => Err(self.subscription.topic.failed("read", error)),
        }
    }

    fn hand_on(&mut self, mut chunk: Chunk) -> Result<()> {
        let Some((offsets, silence)) = self.reading.get_mut(&chunk.partition) else { return Ok(()) };
        let (partition, end) = (chunk.partition, offsets.end.unwrap_or(i64::MAX));
        let has_ended = chunk.messages.last().is_some_and(|last| last.offset + 1 >= end);
        *silence = None;
        chunk.messages.retain(|message| message.offset < end);
        self.send(Fetched::Messages(chunk))?;
        if has_ended { self.reach_end(partition) } else { Ok(()) }
    }
}

impl Chunk {
    /// Returns how many bytes it now holds.
    fn push(&mut self, message: &BorrowedMessage) -> usize {
        let parts = [message.payload(), message.key()].map(|part| {
            self.data.extend_from_slice(part?);
            Some(self.data.len() - part?.len()..self.data.len())
        });
        self.messages.push(Held {
            offset: message.offset(),
            timestamp: message.timestamp().to_millis().unwrap_or(-1),
            parts,
        });
        self.data.len()
    }
}
